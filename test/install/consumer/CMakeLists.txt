cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(Dapple 1.0 CONFIG REQUIRED)

function(add_consumer api header)
  add_executable(open-${api} open.c)
  target_compile_definitions(open-${api} PRIVATE "HEADER=<${header}>")
  target_link_libraries(open-${api} PRIVATE Dapple::${api})
endfunction()

add_consumer(dat2 dat2/udat.h)
add_consumer(dat dat/udat.h)
add_consumer(kdat dat2/kdat.h)
