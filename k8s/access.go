package k8s

import (
	"context"

	"github.com/weir-lb/weir/k8s/internal/apiserver"
)

// A Denial is something that an appliance's account may not do.
type Denial apiserver.Denial

// Denials asks the API server whom it takes the appliance for, and what that user may not do. It changes nothing.
func Denials(ctx context.Context, o Options) (user string, denials []Denial, err error) {
	client, err := apiserver.New(o.Kubeconfig, o.Namespace)
	if err != nil {
		return "", nil, err
	}
	user, found, err := client.Denials(ctx, o.Policies)
	for _, d := range found {
		denials = append(denials, Denial(d))
	}
	return user, denials, err
}
