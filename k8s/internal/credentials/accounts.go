package credentials

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

const (
	year = 365 * 24 * time.Hour
	// Nothing renews an appliance's token. It ends with its account.
	tokenLife = 50 * year
	// How long the cluster gets to fill a token's Secret.
	tokenTimeout = 30 * time.Second
)

// AccountOf returns the name of the ServiceAccount that an appliance has to itself.
func AccountOf(appliance string) string {
	return v1alpha1.ApplianceAccount + "-" + strings.ToLower(appliance)
}

// ownToken makes an account for one appliance, unless it has one, and returns a new token for that.
func ownToken(ctx context.Context, c client.Client, namespace, appliance string) (string, error) {
	if problems := content.IsDNS1123Subdomain(strings.ToLower(appliance)); len(problems) > 0 {
		return "", fmt.Errorf("--name: %q cannot name an appliance: %s", appliance, problems[0])
	}
	account, err := createAccount(ctx, c, namespace, AccountOf(appliance))
	if err != nil {
		return "", err
	}
	request := &authenticationv1.TokenRequest{}
	request.Spec.ExpirationSeconds = new(int64(tokenLife.Seconds()))
	if err := c.SubResource("token").Create(ctx, account, request); err != nil {
		return "", err
	}
	if time.Until(request.Status.ExpirationTimestamp.Time) < tokenLife-year { // the API server has a limit
		return storedToken(ctx, c, account)
	}
	return request.Status.Token, nil
}

// createAccount makes an account with the chart's roles. All that it makes is collected when the chart is uninstalled.
func createAccount(ctx context.Context, c client.Client, namespace, name string) (*corev1.ServiceAccount, error) {
	var (
		role        rbacv1.Role
		clusterRole rbacv1.ClusterRole
	)
	err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: v1alpha1.ApplianceAccount}, &role)
	if err == nil {
		err = c.Get(ctx, client.ObjectKey{Name: v1alpha1.ApplianceAccount}, &clusterRole)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; install the chart, and name its --namespace", err)
	}
	clusterWide := metav1.ObjectMeta{Name: name, OwnerReferences: []metav1.OwnerReference{{
		APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "ClusterRole", Name: clusterRole.Name, UID: clusterRole.UID,
	}}}
	namespaced := clusterWide
	namespaced.Namespace = namespace

	account := &corev1.ServiceAccount{ObjectMeta: namespaced}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}
	for _, object := range []client.Object{
		account,
		&rbacv1.RoleBinding{
			ObjectMeta: namespaced,
			Subjects:   subjects,
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: role.Name},
		},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: clusterWide, Subjects: subjects,
			RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: clusterRole.Name},
		},
	} {
		if err := c.Create(ctx, object); client.IgnoreAlreadyExists(err) != nil {
			return nil, err
		}
	}
	return account, nil
}

// storedToken returns a token that never expires, and lives in a Secret. Appliances may get
// the namespace's Secrets but not list them, so a random name keeps it from the others.
func storedToken(ctx context.Context, c client.Client, account *corev1.ServiceAccount) (string, error) {
	secret := &corev1.Secret{Type: corev1.SecretTypeServiceAccountToken, ObjectMeta: metav1.ObjectMeta{
		Namespace: account.Namespace, Name: "weir-token-" + strings.ToLower(rand.Text()),
		Annotations: map[string]string{corev1.ServiceAccountNameKey: account.Name},
	}}
	if err := c.Create(ctx, secret); err != nil {
		return "", err
	}
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, tokenTimeout, true,
		func(ctx context.Context) (bool, error) {
			err := c.Get(ctx, client.ObjectKeyFromObject(secret), secret)
			return len(secret.Data[corev1.ServiceAccountTokenKey]) > 0, err
		})
	if err != nil {
		return "", fmt.Errorf("wait for kube-controller-manager to make a token for %s: %w", account.Name, err)
	}
	return string(secret.Data[corev1.ServiceAccountTokenKey]), nil
}
