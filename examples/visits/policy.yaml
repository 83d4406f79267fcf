# Only the site and the nightly dump reach the database, and it reaches nothing. Its probe comes from the node, which always passes.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: db
spec:
  podSelector:
    matchLabels: {app: db}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app, operator: In, values: [web, dump]}
      ports:
        - {port: 6379}
