# A copy of the database each night. berth-agent run cronjob/dump makes one now.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: dump
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        metadata:
          labels: {app: dump}
        spec:
          restartPolicy: Never
          containers:
            - name: dump
              image: localhost/berth-example-redis:1
              imagePullPolicy: Never
              command: [redis-cli, -h, db, --rdb, /dumps/visits.rdb]
              volumeMounts:
                - {name: dumps, mountPath: /dumps}
          volumes:
            - name: dumps
              persistentVolumeClaim: {claimName: dumps}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dumps
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Mi}
