cmake_minimum_required(VERSION 3.18)
project(actions-cached VERSION 0.3.0 LANGUAGES C
        DESCRIPTION "Self-hosted GitHub Actions cache server")

option(WERROR "Treat warnings as errors" OFF)
option(BUILD_TESTS "Build the module tests" OFF)
option(BUILD_FUZZERS "Build the libFuzzer targets (needs clang)" OFF)
set(SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Kind of build" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -fstack-protector-strong $<$<BOOL:${WERROR}>:-Werror>)
add_link_options(LINKER:-z,relro,-z,now)
if(SANITIZE)
  add_compile_options(-fsanitize=${SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g -O1)
  add_link_options(-fsanitize=${SANITIZE})
endif()
if(BUILD_FUZZERS)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBRARIES REQUIRED IMPORTED_TARGET
                  libmicrohttpd gnutls libpq hiredis jansson libcurl openssl sqlite3 expat libprotobuf-c
                  libxxhash yaml-0.1)
find_program(PROTOC_C protoc-c REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/src/main.c)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

add_library(product STATIC ${sources})
target_include_directories(product PUBLIC include src)
target_include_directories(product SYSTEM PUBLIC ${generated})
target_compile_definitions(product PUBLIC PRODUCT_VERSION="${PROJECT_VERSION}")
target_link_libraries(product PUBLIC PkgConfig::LIBRARIES Threads::Threads m)

# On x86, Debian's libxxhash can choose the widest vectors at run time.
find_file(XXH_DISPATCH xxh_x86dispatch.h)
if(XXH_DISPATCH AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_property(SOURCE src/base/checksum.c PROPERTY COMPILE_DEFINITIONS HAVE_XXH_DISPATCH)
endif()

pkg_check_modules(VALKEY_TLS QUIET IMPORTED_TARGET hiredis_ssl)
if(VALKEY_TLS_FOUND)
  target_compile_definitions(product PRIVATE HAVE_HIREDIS_SSL)
  target_link_libraries(product PUBLIC PkgConfig::VALKEY_TLS)
endif()

file(GLOB messages CONFIGURE_DEPENDS src/api/actions/*.proto)
foreach(message ${messages})
  get_filename_component(name ${message} NAME_WE)
  add_custom_command(OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
                     COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/src/api/actions ${message}
                     DEPENDS ${message})
  target_sources(product PRIVATE ${generated}/${name}.pb-c.c)
endforeach()

# Puts a text file in the binary, as `const char <symbol>[]`.
function(embed_file symbol path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} digits HEX)
  string(REGEX REPLACE "(..)" "'\\\\x\\1'," characters "${digits}")
  file(CONFIGURE OUTPUT ${generated}/${symbol}.c CONTENT "const char ${symbol}[] = {${characters}0};\n")
  target_sources(product PRIVATE ${generated}/${symbol}.c)
endfunction()

embed_file(openapi_description ${PROJECT_SOURCE_DIR}/src/api/management/openapi.json)
file(GLOB dashboard_files CONFIGURE_DEPENDS src/api/dashboard/*)
foreach(path ${dashboard_files})
  get_filename_component(name ${path} NAME_WE)
  embed_file(dashboard_${name} ${path})
endforeach()

add_executable(actions-cached src/main.c)
target_link_libraries(actions-cached PRIVATE product)

include(conf/package/packaging.cmake)

enable_testing()
add_subdirectory(tests)
