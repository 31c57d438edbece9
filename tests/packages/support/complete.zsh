# complete.zsh FOLDER LINE: types the line and a tab into a shell with the completions in FOLDER, and prints the result.
zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell "fpath=(${(q)1} \$fpath); autoload compinit; compinit -uD; bindkey -e; PS1=rea'dy>'"
zpty -r shell screen '*ready>*'
zpty -w shell "$2"$'\t\C-aprint -r -- >completed \C-e; exit'
zpty -r shell >/dev/null
cat completed
