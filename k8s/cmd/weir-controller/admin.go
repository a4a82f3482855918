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
	var wanted controller.Credentials
	flags := cmd.Flags()
	flags.StringVar(&wanted.Appliance, "name", "", "the appliance's `name`; without it, the token that appliances share")
	flags.StringVarP(&wanted.Namespace, "namespace", "n", "weir-system", "where the chart is installed")
	flags.StringVar(&wanted.Server, "server", "", "the API server's `URL`, if the appliance reaches it at another than you do")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, _, err := load(rules)
		if err != nil {
			return err
		}
		if _, err := os.Lstat(args[0]); err == nil {
			return fmt.Errorf("%s exists, and may be your own kubeconfig; remove it, or name another file", args[0])
		}
		text, err := controller.ApplianceKubeconfig(cmd.Context(), config, wanted)
		if err != nil {
			return err
		}
		if err := os.WriteFile(args[0], text, 0o600); err != nil {
			return err
		}
		if wanted.Appliance != "" {
			cmd.Printf("To revoke these credentials: kubectl delete serviceaccount --namespace %s %s\n",
				wanted.Namespace, controller.AccountOf(wanted.Appliance))
		}
		return nil
	}
	return cmd
}
