# Debian's zsh looks in site-functions only under /usr/local, and in vendor-completions under /usr.
set(NXL_ZSH_COMPLETION_DIR ${CMAKE_INSTALL_DATADIR}/zsh/site-functions
  CACHE STRING "Where to install the completion for zsh")

install(FILES nxlock.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
  RENAME nxlock)
install(FILES nxlock.zsh DESTINATION ${NXL_ZSH_COMPLETION_DIR} RENAME _nxlock)
