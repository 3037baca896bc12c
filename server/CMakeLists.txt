# Each module uses only the ones before it.
add_subdirectory(net)
add_subdirectory(protocol)
add_subdirectory(session)
add_subdirectory(worker)
add_subdirectory(events)
add_subdirectory(admin)
add_subdirectory(handoff)
add_subdirectory(app)
