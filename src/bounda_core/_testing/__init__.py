"""What stories need of the runtime beyond its public API. It is private, and may change in any release.

`facts` is what the runtime tells a test, `interceptors` is where a test steps in, `harness` has the controls, and
`snapshots` copies and compares states.
"""
