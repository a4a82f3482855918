package controller

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The chart's name for the appliances' account, and for the Secret with its token.
const applianceAccount = "weir-appliance"

// ApplianceKubeconfig returns the credentials of an appliance outside the cluster.
// It reaches the API server as config does, unless server is given.
func ApplianceKubeconfig(ctx context.Context, config *rest.Config, namespace, server string) ([]byte, error) {
	c, err := connect(config)
	if err != nil {
		return nil, err
	}
	var secret corev1.Secret
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: applianceAccount}, &secret); err != nil {
		return nil, fmt.Errorf("%w; install the chart with appliance.external.enabled=true, and name its --namespace", err)
	}
	token := secret.Data[corev1.ServiceAccountTokenKey]
	if len(token) == 0 {
		return nil, fmt.Errorf("the Secret %s/%s has no token yet; try again in a moment", namespace, applianceAccount)
	}

	cluster := &clientcmdapi.Cluster{Server: server, CertificateAuthorityData: secret.Data[corev1.ServiceAccountRootCAKey]}
	if server == "" {
		if err := rest.LoadTLSFiles(config); err != nil {
			return nil, err
		}
		cluster = &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData, TLSServerName: config.ServerName}
		if config.Insecure {
			cluster.CertificateAuthorityData = secret.Data[corev1.ServiceAccountRootCAKey]
		}
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"weir": cluster},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"weir": {Token: string(token)}},
		Contexts:       map[string]*clientcmdapi.Context{"weir": {Cluster: "weir", AuthInfo: "weir", Namespace: namespace}},
		CurrentContext: "weir",
	})
}
