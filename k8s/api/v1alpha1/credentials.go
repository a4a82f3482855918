package v1alpha1

const (
	// ApplianceAccount is the chart's name for the appliances' ServiceAccount, their roles, and the Secret with
	// their shared token. An appliance's own account has this name, a hyphen, and the appliance's.
	ApplianceAccount = "weir-appliance"

	// AnnotationOwnCredentials is on an Appliance whose credentials name it. The shared token cannot write that one.
	AnnotationOwnCredentials = Group + "/own-credentials"
)
