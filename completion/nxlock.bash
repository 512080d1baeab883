# shellcheck shell=bash
# Completion for nxlock(1). Subcommands and options are read from its --help.

_nxlock() {
    local program=${COMP_WORDS[0]/#\~/$HOME} current=${COMP_WORDS[COMP_CWORD]}
    local help subcommand='' has_name='' i word
    help=$("$program" --help 2>/dev/null)
    COMPREPLY=()

    for ((i = 1; i < COMP_CWORD; i++)); do
        word=${COMP_WORDS[i]}
        if [[ $word == -- ]]; then
            continue
        elif [[ $word == [=:@]* || ${COMP_WORDS[i - 1]} =~ ^[=:@]+$ ]]; then
            continue # bash splits --url=redis://host and sale:42 into several words
        elif [[ $has_name && $help == *'[--] COMMAND'* ]]; then
            break
        elif [[ $word == -* ]]; then
            if [[ $word =~ ^[-a-zA-Z]+$ && $help =~ \ $word(,\ --[-a-z]+)?\ [A-Z] ]]; then
                ((++i < COMP_CWORD)) || return 0 # option values are not completed
            fi
        elif [[ $subcommand ]]; then
            has_name=yes
        else
            subcommand=$word
            help=$("$program" help "$subcommand" 2>/dev/null)
        fi
    done

    local choices=''
    if [[ $has_name && $help == *'[--] COMMAND'* ]]; then
        _nxlock_complete_command "$i" "$current"
        return
    elif [[ $current == -* ]]; then
        choices=$(sed -nE 's/^ +(-., )*(--[-a-z]+).*/\2/p' <<<"$help")
    elif [[ ! $subcommand || $subcommand == help ]]; then
        choices=$("$program" --help 2>/dev/null | sed -nE '/^Subcommands/,/^$/s/^  ([a-z]+) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$current")
}

# _nxlock_complete_command INDEX CURRENT: completes the command that starts at word INDEX.
_nxlock_complete_command() {
    if declare -F _command_offset >/dev/null; then
        _command_offset "$1"
    elif (($1 == COMP_CWORD)); then
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
    else
        compopt -o default 2>/dev/null
    fi
}

complete -F _nxlock nxlock
