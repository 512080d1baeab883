# Users with restricted ACL permissions, and servers with disabled commands.
add_server_test(permissions)
target_compile_definitions(acl_permissions PRIVATE
  DEPLOYMENT_GUIDE="${PROJECT_SOURCE_DIR}/docs/deployment.md")
