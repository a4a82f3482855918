package k8s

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

func (o Options) needs() []need {
	weir := v1alpha1.GroupVersion.Group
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
	if o.Policies {
		list = append(list, need{weir, "servicepolicies", "list watch", ""})
	}
	return list
}

// Denials asks the API server whom it takes the appliance for, and what that one may not do. It changes nothing.
func Denials(ctx context.Context, o Options) (user string, denials []Denial, err error) {
	s, err := New(o)
	if err != nil {
		return "", nil, err
	}
	self, err := s.identity(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("ask %s who the appliance is: %w", s.server, withoutURL(err))
	}
	user = self.Username
	for _, n := range o.needs() {
		for resource := range strings.FieldsSeq(n.resources) {
			asked := authorizationv1.ResourceAttributes{Group: n.group}
			if asked.Resource, asked.Subresource, _ = strings.Cut(resource, "/"); resource == "secrets" {
				asked.Namespace = s.Namespace
			}
			denied, err := s.denied(ctx, asked, n.verbs)
			if err != nil {
				return user, denials, fmt.Errorf("ask %s what the appliance may do: %w", s.server, withoutURL(err))
			} else if len(denied) > 0 {
				denials = append(denials, Denial{
					Message: fmt.Sprintf("%s may not %s %s, which it needs for %s", user, strings.Join(denied, " or "), resource, cmp.Or(n.purpose, "any change")),
					Fix:     grant(user, asked, denied), Optional: n.purpose != "",
				})
			}
		}
	}
	return user, denials, nil
}

// identity asks the API server whom it takes the appliance for.
func (s *Source) identity(ctx context.Context) (authenticationv1.UserInfo, error) {
	var self authenticationv1.SelfSubjectReview
	err := s.clients.authentication.Post().Resource("selfsubjectreviews").Body(&self).Timeout(reportTimeout).Do(ctx).Into(&self)
	return self.Status.UserInfo, err
}

// namesAppliance reports whether credentials are for one appliance alone, as the chart's admission policy reads them.
func namesAppliance(user authenticationv1.UserInfo) bool {
	onNode := len(user.Extra["authentication.kubernetes.io/node-name"]) > 0
	return onNode || strings.HasPrefix(user.Username[strings.LastIndex(user.Username, ":")+1:], v1alpha1.ApplianceAccount+"-")
}

func (s *Source) denied(ctx context.Context, asked authorizationv1.ResourceAttributes, verbs string) (denied []string, err error) {
	for asked.Verb = range strings.FieldsSeq(verbs) {
		review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}
		if err := s.clients.authorization.Post().Resource("selfsubjectaccessreviews").Body(&review).Timeout(reportTimeout).Do(ctx).Into(&review); err != nil {
			return nil, err
		} else if !review.Status.Allowed {
			denied = append(denied, asked.Verb)
		}
	}
	return denied, nil
}

func grant(user string, to authorizationv1.ResourceAttributes, verbs []string) string {
	kind, kubectl := "clusterrole", "kubectl"
	if to.Namespace != "" {
		kind, kubectl = "role", "kubectl -n "+to.Namespace
	}
	name := strings.TrimSuffix(fmt.Sprintf("weir-%s-%s-%s", verbs[0], to.Resource, to.Subresource), "-")
	resource := strings.TrimSuffix(strings.TrimSuffix(to.Resource+"."+to.Group, ".")+"/"+to.Subresource, "/")
	return fmt.Sprintf("%s create %s %s --verb=%s --resource=%s && %[1]s create %[2]sbinding %[3]s --%[2]s=%[3]s --user='%[6]s'",
		kubectl, kind, name, strings.Join(verbs, ","), resource, strings.ReplaceAll(user, "'", `'\''`))
}
