SSH_AGENT_SOCKET = "/tmp/.hive-ssh-agent"
