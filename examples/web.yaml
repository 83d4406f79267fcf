# While `make run` is running, change the greeting and save: Berth stops this pod gracefully and starts its successor.
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  terminationGracePeriodSeconds: 10
  containers:
    - name: web
      image: localhost/berth-example-web:1
      imagePullPolicy: Never
      env:
        - name: GREETING
          value: Hello from Berth
      ports:
        - name: http
          containerPort: 8080
      lifecycle:
        preStop:
          sleep:
            seconds: 1
