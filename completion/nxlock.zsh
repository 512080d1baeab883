#compdef nxlock
# Completion for nxlock(1). Subcommands and options are read from its --help.

local program=$words[1] curcontext=$curcontext state state_descr line help
local -a specs match mbegin mend
local -A opt_args

# Sets $help, and $specs from its lines such as "  -w, --wait TIME   give up after TIME".
_nxlock_read_help() {
  setopt localoptions extendedglob
  local row name text
  help=$(_call_program options $program help $1 2>/dev/null)
  specs=()
  for row in ${(f)${help//$'\n'   ' '##(#b)([a-z])/  $match[1]}}; do
    [[ $row == (#b)' '##((-?', ')#--[-a-z]##)(' '[A-Z]##|)'  '' '#(*) ]] || continue
    text=${${match[4]//\[/\\[}//\]/\\]}
    for name in ${(s:, :)match[1]}; do
      if [[ -z $match[3] ]]; then
        specs+=("*${name}[$text]")
      elif [[ $name == --* ]]; then
        specs+=("*${name}=[$text]:${(L)match[3]# }: ")
      else
        specs+=("*${name}+[$text]:${(L)match[3]# }: ")
      fi
    done
  done
}

_nxlock_read_help
_arguments -C -S $specs '(-): :->subcommand' '(-)*:: :->rest' && return

case $state in
  subcommand)
    local -a subcommands
    subcommands=(${(f)"$(sed -nE '/^Subcommands/,/^$/s/^  ([a-z]+) +/\1:/p' <<<$help)"})
    _describe subcommand subcommands
    ;;
  rest)
    _nxlock_read_help ${(q)words[1]}
    if [[ $help == *'[--] COMMAND'* ]]; then
      _arguments -s -S $specs '(-): :_guard "^-*" name' '(-)*:::command: _normal'
    else
      _arguments -s -S $specs '*: :_guard "^-*" operand'
    fi
    ;;
esac
