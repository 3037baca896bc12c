# What `cmake --install` installs of the server, and the Debian package that CPack makes of it.
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)

install(TARGETS idlegate)
install(FILES idlegate.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES idlegate.service DESTINATION lib/systemd/system)
install(FILES ${PROJECT_SOURCE_DIR}/server.yaml DESTINATION ${CMAKE_INSTALL_DATADIR}/idlegate)
install(FILES ${PROJECT_SOURCE_DIR}/config/idlegate.schema.json
        DESTINATION ${CMAKE_INSTALL_DATADIR}/idlegate)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs TYPE DOC)

# Only a package may put a file in /etc: dpkg keeps the user's edits, and cmake would not.
install(FILES ${PROJECT_SOURCE_DIR}/server.yaml DESTINATION /etc/idlegate
        COMPONENT settings EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_INSTALL_CMAKE_PROJECTS
    ${PROJECT_BINARY_DIR} idlegate server /
    ${PROJECT_BINARY_DIR} idlegate settings /)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The idlegate developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Answers and sends heartbeats, closes dead and idle TCP connections on time,
relays all other traffic to a backend, and reports who came and who left.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/deb/)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
