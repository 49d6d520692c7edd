cmake_minimum_required(VERSION 3.16)
project(kvstore CXX)

find_package(Dapple CONFIG REQUIRED)

foreach(part server client)
  add_executable(kv-${part} ${part}.cpp)
  target_compile_features(kv-${part} PRIVATE cxx_std_20)
  target_link_libraries(kv-${part} PRIVATE Dapple::dat2)
endforeach()
