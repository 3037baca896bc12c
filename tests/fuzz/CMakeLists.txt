# One libFuzzer program, whose --target=NAME chooses the parser. It needs Clang.
add_executable(fuzz main.cc event_targets.cc handoff_target.cc protocol_targets.cc
                    tls_records_target.cc tracker_targets.cc preset_targets.cc route_target.cc
                    ../protocol/conversation.cc ../transport/openssl_peer.cc)
target_link_libraries(fuzz PRIVATE idlegate_config idlegate_handoff idlegate_protocol
                                   idlegate_routing idlegate_transport)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
foreach(module idlegate_auth idlegate_config idlegate_events idlegate_handoff idlegate_hub
               idlegate_presence idlegate_protocol idlegate_routing idlegate_transport idlegate_utf8)
  target_compile_options(${module} PRIVATE -fsanitize=fuzzer-no-link)
  target_link_options(${module} INTERFACE -fsanitize=fuzzer-no-link)
endforeach()
target_compile_options(fuzz PRIVATE -fsanitize=fuzzer-no-link)

set(max_len 1024)

# A short run with a fixed seed and no saved corpus. Further arguments are its first inputs.
function(idlegate_fuzz target runs)
  set(options -seed=1 -runs=${runs} -max_len=${max_len} -len_control=20 -timeout=30 -verbosity=0)
  if(ARGN)
    list(JOIN ARGN "," inputs)
    list(APPEND options -seed_inputs=${inputs})
  endif()
  add_test(NAME fuzz_${target} COMMAND fuzz --target=${target} ${options})
  set_tests_properties(fuzz_${target} PROPERTIES LABELS fuzz)
endfunction()

foreach(target raw line length websocket upgrade mqtt proxy)
  idlegate_fuzz(${target} 5000)
endforeach()
foreach(target jt808 gt06 h02 dtu tk103 queclink nats stomp mqtt-ws rules http)
  idlegate_fuzz(${target} 2000)
endforeach()
# Each run ends with more bytes than its longest packet.
idlegate_fuzz(teltonika 300)
file(GLOB examples ${PROJECT_SOURCE_DIR}/docs/examples/*.yaml)
idlegate_fuzz(config 1000 ${PROJECT_SOURCE_DIR}/server.yaml ${examples})
idlegate_fuzz(event_json 5000)
idlegate_fuzz(routes 5000)
# Each run has a handshake.
idlegate_fuzz(tls_records 500)
# These samples have every part of their format, and must not be cut.
set(max_len 16384)
file(GLOB samples ${PROJECT_SOURCE_DIR}/tests/handoff/format_v*.bin)
idlegate_fuzz(handoff 400 ${samples})
idlegate_fuzz(event_state 300 ${PROJECT_SOURCE_DIR}/tests/events/samples/state-1.bin
              ${PROJECT_SOURCE_DIR}/tests/handoff/events_v2.bin)
