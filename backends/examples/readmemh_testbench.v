// An int8 product in Verilog, on the files of:
//
//   gemmcheck golden --out g --hex "gemm m=4 n=6 k=16 a=i8"
//   iverilog -o bench readmemh_testbench.v && vvp bench +stem=g/STEM
//   gemmcheck verify g/STEM.out.hex
module testbench;
  parameter M = 4, N = 6, K = 16;
  reg signed [7:0] a[0:M*K-1];
  reg signed [7:0] b[0:N*K-1];
  reg signed [31:0] d[0:M*N-1];
  reg [8*1024-1:0] stem;
  integer i, l;
  initial begin
    if (!$value$plusargs("stem=%s", stem)) $fatal(1, "give +stem=");
    $readmemh({stem, ".a.hex"}, a);
    $readmemh({stem, ".b.hex"}, b);
    for (i = 0; i < M * N; i = i + 1) begin
      d[i] = 0;
      for (l = 0; l < K; l = l + 1) d[i] = d[i] + a[i/N*K+l] * b[i%N*K+l];
    end
    $writememh({stem, ".out.hex"}, d);
  end
endmodule
