package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/weir-lb/weir/k8s/internal/controller"
)

// These commands run with an administrator's credentials.

func removeFinalizersCommand(rules *clientcmd.ClientConfigLoadingRules) *cobra.Command {
	return &cobra.Command{
		Use: "remove-finalizers", Short: "Let Services be deleted after the controller is uninstalled", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, _, err := load(rules)
			if err != nil {
				return err
			}
			n, err := controller.RemoveFinalizers(cmd.Context(), config)
			cmd.Println("Services changed:", n)
			return err
		},
	}
}

func kubeconfigCommand(rules *clientcmd.ClientConfigLoadingRules) *cobra.Command {
	cmd := &cobra.Command{Use: "appliance-kubeconfig FILE", Short: "Write the credentials of an appliance outside the cluster", Args: cobra.ExactArgs(1)}
	namespace := cmd.Flags().StringP("namespace", "n", "weir-system", "where the chart is installed")
	server := cmd.Flags().String("server", "", "the API server's `URL`, if the appliance reaches it at another than you do")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, _, err := load(rules)
		if err != nil {
			return err
		}
		if _, err := os.Lstat(args[0]); err == nil {
			return fmt.Errorf("%s exists, and may be your own kubeconfig; remove it, or name another file", args[0])
		}
		text, err := controller.ApplianceKubeconfig(cmd.Context(), config, *namespace, *server)
		if err != nil {
			return err
		}
		return os.WriteFile(args[0], text, 0o600)
	}
	return cmd
}
