# The count of visits. It is on the disk before a page shows it, and outlives the pod, a reboot and this file.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
spec:
  serviceName: db
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      labels: {app: db}
    spec:
      containers:
        - name: redis
          # make run builds it from this machine's Redis. Any other Redis image works too.
          image: localhost/berth-example-redis:1
          imagePullPolicy: Never
          command: [redis-server, --dir, /data, --appendonly, "yes", --appendfsync, always, --protected-mode, "no", --repl-diskless-sync, "no"]
          readinessProbe:
            tcpSocket: {port: 6379}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  clusterIP: None
  selector: {app: db}
  ports:
    - {port: 6379}
