# RBAC cannot tie an account to one object of a kind, nor keep it from one field.
{{- $account := printf "system:serviceaccount:%s:weir-appliance" .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: weir-appliance
  labels: {{- include "weir.labels" (list $ "appliance") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [rivora.zyvor.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [appliances, appliances/status]
  matchConditions:
    - name: by-an-appliance
      expression: >-
        request.userInfo.username == '{{ $account }}' ||
        request.userInfo.username.startsWith('{{ $account }}-')
  variables:
    # The appliance that the credentials are for: by its own account, or by its pod's node. The shared token has none.
    - name: writer
      expression: >-
        request.userInfo.username != '{{ $account }}'
        ? request.userInfo.username.substring({{ add1 (len $account) }})
        : request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: before
      expression: "oldObject == null ? dyn({'metadata': {}}) : oldObject"
  validations:
    - expression: variables.writer == '' || variables.writer == object.metadata.name
      reason: Forbidden
      messageExpression: >-
        'these credentials are those of appliance ' + variables.writer +
        ', and write no other; give the appliance that name, or credentials of its own'
    - expression: >-
        variables.writer != '' ||
        !object.metadata.?annotations[?'rivora.zyvor.dev/own-credentials'].hasValue() &&
        !variables.before.metadata.?annotations[?'rivora.zyvor.dev/own-credentials'].hasValue()
      reason: Forbidden
      message: this appliance has credentials of its own, so the shared token cannot write it; use those, or delete the object
    - expression: object.?spec.orValue({}) == variables.before.?spec.orValue({})
      reason: Forbidden
      message: an appliance cannot write spec; that is for the cluster's administrator
    # An owner that does not exist would have the object collected, and its spec with it.
    - expression: >-
        object.metadata.?ownerReferences.orValue([]) == variables.before.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?finalizers.orValue([]) == variables.before.metadata.?finalizers.orValue([])
      reason: Forbidden
      message: an appliance cannot write ownerReferences or finalizers
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: weir-appliance
  labels: {{- include "weir.labels" (list $ "appliance") | nindent 4 }}
spec:
  policyName: weir-appliance
  validationActions: [Deny]
