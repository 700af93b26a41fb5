# No rule covers the module option, so this takes a drain and a reboot.
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
metadata:
  name: 50-worker
  labels:
    machineconfiguration.openshift.io/role: worker
spec:
  config:
    ignition:
      version: 3.5.0
    storage:
      files:
        - path: /etc/motd
          mode: 0644
          contents:
            source: data:,Managed%20by%20Refit%0A
        - path: /etc/modprobe.d/mlx5.conf
          contents:
            source: data:,options%20mlx5_core%20prof_sel=2%0A
    systemd:
      units:
        - name: hello.service
          enabled: true
          contents: |
            [Service]
            Type=oneshot
            RemainAfterExit=yes
            ExecStart=/bin/echo hello

            [Install]
            WantedBy=multi-user.target
