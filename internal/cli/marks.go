package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// Marks are annotations on a flag, for the configuration file and for completion. The first two are cobra's own.
const (
	fileMark    = cobra.BashCompFilenameExt
	folderMark  = cobra.BashCompSubdirsInDir
	choicesMark = "berth_choices"
	pairsMark   = "berth_pairs"
	aliasMark   = "berth_alias"
)

// MarkFiles says that flags name files. In the configuration file, a relative path starts at that file's folder.
func MarkFiles(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		mark(flags, name, fileMark)
	}
}

// MarkFolders is MarkFiles for folders.
func MarkFolders(flags *pflag.FlagSet, names ...string) {
	for _, name := range names {
		mark(flags, name, folderMark)
	}
}

// MarkChoices lists a flag's values. The shell offers them, and the configuration file may have them in any letter case.
func MarkChoices(flags *pflag.FlagSet, name string, choices ...string) {
	mark(flags, name, choicesMark, choices...)
}

// MarkPairs says that a flag's items are KEY, separator, VALUE. The configuration file may then have them as a map.
func MarkPairs(flags *pflag.FlagSet, name, separator string) { mark(flags, name, pairsMark, separator) }

// MarkAlias gives a flag a second key in the configuration file.
func MarkAlias(flags *pflag.FlagSet, name, alias string) { mark(flags, name, aliasMark, alias) }

// Aliases returns what MarkAlias has given a flag.
func Aliases(flag *pflag.Flag) []string { return flag.Annotations[aliasMark] }

func mark(flags *pflag.FlagSet, name, key string, values ...string) {
	if err := flags.SetAnnotation(name, key, values); err != nil {
		panic(err)
	}
}

func isPath(flag *pflag.Flag) bool {
	_, file := flag.Annotations[fileMark]
	_, folder := flag.Annotations[folderMark]
	return file || folder
}
