# A front end on port 30080 of every node, which finds its back end by name. No pod needs a preStop sleep.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: front
spec:
  replicas: 2
  selector:
    matchLabels: {app: front}
  template:
    metadata:
      labels: {app: front}
    spec:
      containers:
        - name: web
          image: localhost/berth-example-web:1
          imagePullPolicy: Never
          env:
            - {name: GREETING, value: The front end}
            - {name: BACKEND, value: "http://back/"}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: front
spec:
  type: NodePort
  selector: {app: front}
  ports:
    - {port: 80, targetPort: http, nodePort: 30080}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: back
spec:
  replicas: 2
  selector:
    matchLabels: {app: back}
  template:
    metadata:
      labels: {app: back}
    spec:
      containers:
        - name: web
          image: localhost/berth-example-web:1
          imagePullPolicy: Never
          env:
            - {name: GREETING, value: The back end}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
---
apiVersion: v1
kind: Service
metadata:
  name: back
spec:
  selector: {app: back}
  ports:
    - {port: 80, targetPort: http}
