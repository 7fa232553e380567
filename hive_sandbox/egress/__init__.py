"""What a sandbox can reach: the address fence, the gateway and links to the host."""
