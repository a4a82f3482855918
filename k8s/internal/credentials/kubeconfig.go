// Package credentials makes the account and the kubeconfig of an appliance outside the cluster. It acts for an
// administrator, and the running controller never uses it.
package credentials

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Request says which credentials to make.
type Request struct {
	Namespace string // of the chart
	Appliance string // empty for the token that appliances share
	Server    string // empty if the appliance reaches the API server as the administrator does
}

// Kubeconfig returns an appliance's kubeconfig. The client and its config are the administrator's.
func Kubeconfig(ctx context.Context, c client.Client, config *rest.Config, wanted Request) ([]byte, error) {
	var (
		token string
		err   error
	)
	if wanted.Appliance == "" {
		token, err = sharedToken(ctx, c, wanted.Namespace)
	} else {
		token, err = ownToken(ctx, c, wanted.Namespace, wanted.Appliance)
	}
	if err != nil {
		return nil, err
	}
	cluster, err := describeCluster(ctx, c, config, wanted)
	if err != nil {
		return nil, err
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"weir": cluster},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"weir": {Token: token}},
		Contexts: map[string]*clientcmdapi.Context{
			"weir": {Cluster: "weir", AuthInfo: "weir", Namespace: wanted.Namespace},
		},
		CurrentContext: "weir",
	})
}

func sharedToken(ctx context.Context, c client.Client, namespace string) (string, error) {
	var secret corev1.Secret
	key := client.ObjectKey{Namespace: namespace, Name: v1alpha1.ApplianceAccount}
	if err := c.Get(ctx, key, &secret); err != nil {
		return "", fmt.Errorf("%w; give the appliance's --name, and the chart's --namespace. "+
			"A shared token needs appliance.external.enabled=true", err)
	}
	token := secret.Data[corev1.ServiceAccountTokenKey]
	if len(token) == 0 {
		return "", fmt.Errorf("the Secret %s has no token yet; try again in a moment", key)
	}
	return string(token), nil
}

// describeCluster trusts the administrator's certificate authority. For another URL, or where the administrator
// verifies nothing, it trusts that of the pods.
func describeCluster(
	ctx context.Context, c client.Client, config *rest.Config, wanted Request,
) (*clientcmdapi.Cluster, error) {
	if err := rest.LoadTLSFiles(config); err != nil {
		return nil, err
	}
	cluster := &clientcmdapi.Cluster{
		Server:                   config.Host,
		CertificateAuthorityData: config.CAData,
		TLSServerName:            config.ServerName,
	}
	if wanted.Server != "" {
		cluster.Server = wanted.Server
		cluster.TLSServerName = ""
	} else if !config.Insecure {
		return cluster, nil
	}
	var root corev1.ConfigMap
	err := c.Get(ctx, client.ObjectKey{Namespace: wanted.Namespace, Name: "kube-root-ca.crt"}, &root)
	if err == nil {
		cluster.CertificateAuthorityData = []byte(root.Data[corev1.ServiceAccountRootCAKey])
	} else if len(config.CAData) == 0 {
		return nil, fmt.Errorf("read the cluster's certificate authority: %w", err)
	}
	return cluster, nil
}
