# The site by name, at http://visits.localhost. A program of the machine that has port 80 keeps it.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  annotations:
    # For HTTPS from Let's Encrypt, set this to "true", and the host to a name that leads to this machine.
    kubernetes.io/tls-acme: "false"
spec:
  rules:
    - host: visits.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: web, port: {number: 80}}
