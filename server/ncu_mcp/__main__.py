from ncu_mcp.frontends.cli import main

main()
