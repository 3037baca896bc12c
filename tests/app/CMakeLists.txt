idlegate_test(app SOURCES app_test.cc USES idlegate_app)
