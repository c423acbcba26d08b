from ncu_mcp.cli import main

main()
