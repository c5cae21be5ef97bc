	.file	"kvikio.f90"
