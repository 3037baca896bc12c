# Each module uses only the ones before it.
add_subdirectory(net)
add_subdirectory(protocol)
