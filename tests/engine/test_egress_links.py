def test_host_port(user, both_engines, api):
    done = user.sh(
        f"curl -sS localhost:{api.port}/x; curl -sS 127.0.0.1:{api.port}/x; curl -sS [::1]:{api.port}/x", *api.flags
    )
    assert done.stdout == "{}{}{}"
