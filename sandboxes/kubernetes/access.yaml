# A namespace for sandboxes, and the least that a controller needs in it.
apiVersion: v1
kind: Namespace
metadata:
  name: benchreview
  labels:
    # The container that takes a pod's network away needs NET_ADMIN, and a watched test SYS_PTRACE.
    # The "baseline" level forbids both.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: controller, namespace: benchreview}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete, deletecollection]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete]}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: controller, namespace: benchreview}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: controller, namespace: benchreview}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: controller}
subjects:
  - {kind: ServiceAccount, name: controller, namespace: benchreview}
