package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/weir-lb/weir/k8s/internal/controller"
	"github.com/weir-lb/weir/k8s/internal/controller/services"
	"github.com/weir-lb/weir/k8s/internal/credentials"
)

// These commands run with an administrator's credentials.

func removeFinalizersCommand(rules *clientcmd.ClientConfigLoadingRules) *cobra.Command {
	return &cobra.Command{
		Use: "remove-finalizers", Short: "Let Services be deleted after the controller is uninstalled",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, _, err := load(rules)
			if err != nil {
				return err
			}
			c, err := controller.NewClient(config)
			if err != nil {
				return err
			}
			n, err := services.RemoveFinalizers(cmd.Context(), c)
			cmd.Println("Services changed:", n)
			return err
		},
	}
}

func kubeconfigCommand(rules *clientcmd.ClientConfigLoadingRules) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "appliance-kubeconfig FILE",
		Short: "Write the credentials of an appliance outside the cluster",
		Args:  cobra.ExactArgs(1),
	}
	var wanted credentials.Request
	flags := cmd.Flags()
	flags.StringVar(&wanted.Appliance, "name", "", "the appliance's `name`; without it, the token that appliances share")
	flags.StringVarP(&wanted.Namespace, "namespace", "n", "weir-system", "where the chart is installed")
	flags.StringVar(&wanted.Server, "server", "",
		"the API server's `URL`, if the appliance reaches it at another than you do")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		config, _, err := load(rules)
		if err != nil {
			return err
		}
		c, err := controller.NewClient(config)
		if err != nil {
			return err
		}
		// The file comes first, so that a bad path leaves no account behind.
		file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, os.ErrExist) {
			return fmt.Errorf("%s exists, and may be your own kubeconfig; remove it, or name another file", args[0])
		}
		if err != nil {
			return err
		}
		text, err := credentials.Kubeconfig(cmd.Context(), c, config, wanted)
		if err == nil {
			_, err = file.Write(text)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return errors.Join(err, os.Remove(args[0]))
		}
		if wanted.Appliance != "" {
			cmd.Printf("To revoke these credentials: kubectl delete serviceaccount --namespace %s %s\n",
				wanted.Namespace, credentials.AccountOf(wanted.Appliance))
		}
		return nil
	}
	return cmd
}
