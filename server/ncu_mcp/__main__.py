from ncu_mcp.frontends.entry import main

main()
