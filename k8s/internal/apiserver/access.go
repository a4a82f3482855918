package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/weir-lb/weir/k8s/api/v1alpha1"
)

// A Denial is something that an appliance's account may not do.
type Denial struct {
	Message  string
	Fix      string // a command for the cluster's administrator
	Optional bool   // only some features need it
}

// A need is one line of the appliance's roles.
type need struct {
	group, resources, verbs string
	purpose                 string // empty if nothing works without it
}

func needs(policies bool) []need {
	const weir = v1alpha1.Group
	list := []need{
		{"", "services nodes", "list watch", ""},
		{"discovery.k8s.io", "endpointslices", "list watch", ""},
		{weir, "addresspools bgppeers keepalivedinstances elasticips appliances", "list watch", ""},
		{weir, "appliances", "create patch", "its reports"},
		{weir, "appliances/status", "patch", "its reports"},
		{"", "namespaces", "list watch", "Gateways"},
		{"gateway.networking.k8s.io", "gateways tcproutes udproutes referencegrants", "list watch", "Gateways"},
		{"", "secrets", "get", "passwords and flow sync"},
	}
	if policies {
		list = append(list, need{weir, "servicepolicies", "list watch", ""})
	}
	return list
}

// Identity asks the API server whom it takes the appliance for.
func (c *Client) Identity(ctx context.Context) (authenticationv1.UserInfo, error) {
	var review authenticationv1.SelfSubjectReview
	request := c.authentication.Post().Resource("selfsubjectreviews").Body(&review).Timeout(RequestTimeout)
	err := request.Do(ctx).Into(&review)
	return review.Status.UserInfo, err
}

// Denials returns the appliance's user, and what that lacks of the rights that an appliance needs.
func (c *Client) Denials(ctx context.Context, policies bool) (user string, denials []Denial, err error) {
	self, err := c.Identity(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("ask %s who the appliance is: %w", c.Host, WithoutURL(err))
	}
	user = self.Username
	for _, n := range needs(policies) {
		for resource := range strings.FieldsSeq(n.resources) {
			asked := authorizationv1.ResourceAttributes{Group: n.group}
			asked.Resource, asked.Subresource, _ = strings.Cut(resource, "/")
			if resource == "secrets" {
				asked.Namespace = c.Namespace
			}
			verbs, err := c.deniedVerbs(ctx, asked, strings.Fields(n.verbs))
			if err != nil {
				return user, denials, fmt.Errorf("ask %s what the appliance may do: %w", c.Host, WithoutURL(err))
			}
			if len(verbs) == 0 {
				continue
			}
			message := fmt.Sprintf("%s may not %s %s, which it needs for %s", user, strings.Join(verbs, " or "),
				resource, cmp.Or(n.purpose, "any change"))
			denials = append(denials, Denial{
				Message:  message,
				Fix:      grantCommand(user, asked, verbs),
				Optional: n.purpose != "",
			})
		}
	}
	return user, denials, nil
}

func (c *Client) deniedVerbs(
	ctx context.Context, asked authorizationv1.ResourceAttributes, verbs []string,
) (denied []string, err error) {
	for _, verb := range verbs {
		asked.Verb = verb
		var review authorizationv1.SelfSubjectAccessReview
		review.Spec.ResourceAttributes = &asked
		request := c.authorization.Post().Resource("selfsubjectaccessreviews").Body(&review).Timeout(RequestTimeout)
		if err := request.Do(ctx).Into(&review); err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			denied = append(denied, verb)
		}
	}
	return denied, nil
}

// grantCommand returns a shell command that creates a role with the verbs, and binds the user to it.
func grantCommand(user string, to authorizationv1.ResourceAttributes, verbs []string) string {
	kind := "clusterrole"
	kubectl := "kubectl"
	if to.Namespace != "" {
		kind = "role"
		kubectl += " -n " + to.Namespace
	}
	name := "weir-" + verbs[0] + "-" + to.Resource
	resource := to.Resource
	if to.Group != "" {
		resource += "." + to.Group
	}
	if to.Subresource != "" {
		name += "-" + to.Subresource
		resource += "/" + to.Subresource
	}
	quotedUser := "'" + strings.ReplaceAll(user, "'", `'\''`) + "'"
	create := fmt.Sprintf("%s create %s %s --verb=%s --resource=%s", kubectl, kind, name, strings.Join(verbs, ","),
		resource)
	bind := fmt.Sprintf("%s create %sbinding %s --%s=%s --user=%s", kubectl, kind, name, kind, name, quotedUser)
	return create + " && " + bind
}
