# Builds and runs the consumer project, with the server's packages hidden from it.
set(work ${BUILD}/timer_${WAY})
file(REMOVE_RECURSE ${work})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

if(WAY STREQUAL find_package)
  # Moved after the install, to show that the package names no absolute path.
  run(${CMAKE_COMMAND} --install ${BUILD} --component timer --prefix ${work}/installed)
  file(RENAME ${work}/installed ${work}/moved)
  set(location -DCMAKE_PREFIX_PATH=${work}/moved)
else()
  # A repository of the working tree, so that uncommitted changes are tested too.
  file(COPY ${SOURCE}/CMakeLists.txt ${SOURCE}/timer DESTINATION ${work}/origin)
  set(git git -C ${work}/origin -c user.name=test -c user.email=test@localhost)
  run(${git} init --quiet --initial-branch main)
  run(${git} add .)
  run(${git} commit --quiet --no-gpg-sign --message snapshot)
  set(location -DGIT_URL=file://${work}/origin)
endif()

set(hidden OpenSSL PkgConfig doctest fmt nlohmann_json spdlog yaml-cpp)
list(TRANSFORM hidden REPLACE ".+" "-DCMAKE_DISABLE_FIND_PACKAGE_\\0=ON")
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${work}/build -G ${GENERATOR}
    --no-warn-unused-cli -DCMAKE_CXX_COMPILER=${CXX} -DCMAKE_UNITY_BUILD=ON
    -DEXAMPLE=${SOURCE}/timer/examples/unpaid_order.cc ${location} ${hidden})
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/consumer)
