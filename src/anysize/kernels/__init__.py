"""What `@az.kernel` and `az.opencl_kernel` give: a kernel that `f[grid](...)` launches."""
