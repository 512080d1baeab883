# The recipes, through the public API, on real servers.
foreach(name cached cached_async cached_concurrency cached_failure examples fenced keys_async once
    slow_transfer topologies update)
  add_server_test(${name} recipes.c)
endforeach()

target_compile_definitions(recipes_examples PRIVATE EXAMPLES_DIRECTORY="$<TARGET_FILE_DIR:once>")
add_dependencies(recipes_examples cached fenced once update)
