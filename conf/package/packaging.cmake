# The files that the binary carries, `cmake --install`, and the Debian package that `cpack` makes.
include(GNUInstallDirs)
set(package ${CMAKE_CURRENT_LIST_DIR})

include(${package}/connect-script.cmake)

add_executable(describe-settings ${package}/describe_settings.c)
target_link_libraries(describe-settings PRIVATE product)

# Builds `name` from its written head and the settings table.
function(add_settings_document name format)
  add_custom_command(OUTPUT ${name}
                     COMMAND ${CMAKE_COMMAND} -E copy ${package}/${name}.head ${name}
                     COMMAND describe-settings ${format} >> ${name}
                     DEPENDS describe-settings ${package}/${name}.head)
  add_custom_target(settings-${format} ALL DEPENDS ${name})
endfunction()
add_settings_document(actions-cached.1 manual)
add_settings_document(settings.env file)

set(shared ${CMAKE_INSTALL_DATADIR}/actions-cached)
install(TARGETS actions-cached)
install(FILES ${PROJECT_BINARY_DIR}/actions-cached.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${package}/actions-cached.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_BINARY_DIR}/settings.env DESTINATION ${shared})
install(DIRECTORY conf/runner conf/arc conf/workflows conf/monitoring DESTINATION ${shared}
        USE_SOURCE_PERMISSIONS)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
# Only the package writes to /etc: dpkg keeps an edited file there, and `cmake --install` would not.
install(FILES ${PROJECT_BINARY_DIR}/settings.env DESTINATION /etc/actions-cached
        COMPONENT settings EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_PACKAGE_CONTACT "The actions-cached project" CACHE STRING "The package's Maintainer")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Serves the cache protocols of GitHub Actions to self-hosted runners,\nfrom a local disk or a bucket.")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, passwd, procps")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${package}/debian/*)
include(CPack)
