package main

import (
	"github.com/spf13/cobra"

	"github.com/weir-lb/weir/appliance/internal/config"
)

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "schema",
		Short: "Print the JSON Schema of the configuration file",
		Long: `Print the JSON Schema of the configuration file, with which an editor can complete and check keys.
'weir validate' checks more: ranges, and the rules between keys.`,
		Example: "  weir schema > weir.schema.json",
		Args:    arguments(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printJSON(cmd, config.Schema())
		},
	}
}
