# CPack runs this on the staged files, to apply Debian's file layout.
set(share_dir ${CPACK_TEMPORARY_DIRECTORY}/usr/share)

# Debian's zsh searches site-functions only under /usr/local.
if(EXISTS ${share_dir}/zsh/site-functions)
  file(RENAME ${share_dir}/zsh/site-functions ${share_dir}/zsh/vendor-completions)
endif()

file(GLOB man_pages ${share_dir}/man/*/*)
if(man_pages)
  execute_process(COMMAND gzip -9n ${man_pages} COMMAND_ERROR_IS_FATAL ANY)
endif()
