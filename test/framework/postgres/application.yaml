apiVersion: v1
kind: Service
metadata: {name: db}
spec: {clusterIP: None, selector: {app: db}, ports: [{port: 5432}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      securityContext: {fsGroup: 999}
      terminationGracePeriodSeconds: 120
      containers:
        - name: postgres
          image: IMAGE
          readinessProbe: {exec: {command: [pg_isready, -h, 127.0.0.1]}, timeoutSeconds: 60}
          volumeMounts: [{name: data, mountPath: /var/lib/postgresql/data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 200Mi}}}
---
apiVersion: v1
kind: Pod
metadata: {name: writer}
spec:
  terminationGracePeriodSeconds: 1
  securityContext: {runAsUser: 0}
  containers:
    - name: psql
      image: IMAGE
      env: [{name: PGHOST, value: db-0.db}, {name: PGUSER, value: postgres}, {name: PGCONNECT_TIMEOUT, value: "2"}]
      command:
        - /bin/sh
        - -c
        # The numbers are random, so a database that has started over cannot come to have the same.
        - |
          until psql -c 'create table if not exists rows (id bigint primary key)'; do sleep 0.2; done
          while :; do
            id=$(psql -qtAc 'insert into rows values (random() * 1e15) returning id') && echo "$id" >>/evidence/committed
            sleep 0.1
          done
      volumeMounts: [{name: evidence, mountPath: /evidence}]
  volumes: [{name: evidence, hostPath: {path: EVIDENCE}}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: dumps}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Mi}}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: dump}
spec:
  schedule: "* * * * *"
  suspend: true
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: dump
              image: IMAGE
              command: [/bin/sh, -ec, 'pg_dump -h db-0.db -f /dumps/new.sql; mv /dumps/new.sql /dumps/last.sql']
              volumeMounts: [{name: dumps, mountPath: /dumps}]
          volumes: [{name: dumps, persistentVolumeClaim: {claimName: dumps}}]
