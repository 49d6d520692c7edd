cmake_minimum_required(VERSION 3.16)
project(consumer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(DAT REQUIRED IMPORTED_TARGET dat2)

add_executable(open open.c)
target_link_libraries(open PkgConfig::DAT)
