// Launchers as a library's author writes them, for nvcc. Each maps `len` floats to as many.

#include <cublasLt.h>
#include <cufft.h>
#include <curand.h>
#include <cusparse.h>

#include <cub/device/device_radix_sort.cuh>
#include <map>
#include <string>
#include <vector>

#define TRY(call) \
  if (int status = (call)) return status

struct Call {
  float* out;
  const float* in;
  const float* bias;  // or null
  int len;
  void* workspace;
  size_t workspace_bytes;
  cudaStream_t stream;
};

struct Launcher {
  virtual ~Launcher() {
    for (void* block : blocks) cudaFree(block);
  }
  virtual int start() { return 0; }
  virtual int workspace(int len, size_t* bytes) { return *bytes = 0; }
  virtual int run(const Call& call) = 0;

  template <class T>
  int upload(T** to, const std::vector<T>& values) {
    TRY(cudaMalloc(to, values.size() * sizeof(T)));
    blocks.push_back(*to);
    TRY(cudaMemcpy(*to, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return cudaStreamSynchronize(nullptr);
  }

  std::vector<void*> blocks;
};

// Reverses each run of WIDTH elements by a product, and adds the bias in its epilogue.
struct Linear : Launcher {
  static constexpr int WIDTH = 64;
  cublasLtHandle_t handle = nullptr;
  float* weights;

  ~Linear() { cublasLtDestroy(handle); }

  int start() override {
    std::vector<float> reversal(WIDTH * WIDTH);
    for (int row = 0; row < WIDTH; row++) reversal[row * WIDTH + WIDTH - 1 - row] = 1;
    TRY(upload(&weights, reversal));
    return cublasLtCreate(&handle);
  }

  int workspace(int len, size_t* bytes) override {
    *bytes = 4 << 20;
    return 0;
  }

  int run(const Call& call) override {
    cublasLtMatmulDescOpaque_t product;
    cublasLtMatrixLayoutOpaque_t square, batch;
    TRY(cublasLtMatmulDescInit(&product, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    TRY(cublasLtMatrixLayoutInit(&square, CUDA_R_32F, WIDTH, WIDTH, WIDTH));
    TRY(cublasLtMatrixLayoutInit(&batch, CUDA_R_32F, WIDTH, call.len / WIDTH, WIDTH));
    if (call.bias) {
      cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
      auto set = cublasLtMatmulDescSetAttribute;
      TRY(set(&product, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue));
      TRY(set(&product, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &call.bias, sizeof call.bias));
    }
    float one = 1, zero = 0;
    return cublasLtMatmul(handle, &product, &one, weights, &square, call.in, &batch, &zero,
                          call.out, &batch, call.out, &batch, nullptr, call.workspace,
                          call.workspace_bytes, call.stream);
  }
};

// Adds to each element the one before it. The matrix of any length is a corner of the largest.
struct Sparse : Launcher {
  static constexpr int MAX_LEN = 1 << 18;
  cusparseHandle_t handle = nullptr;
  int *offsets, *columns;
  float* ones;

  ~Sparse() { cusparseDestroy(handle); }

  int start() override {
    std::vector<int> starts{0}, indices;
    for (int row = 0; row < MAX_LEN; row++) {
      if (row > 0) indices.push_back(row - 1);
      indices.push_back(row);
      starts.push_back(indices.size());
    }
    TRY(upload(&offsets, starts));
    TRY(upload(&columns, indices));
    TRY(upload(&ones, std::vector<float>(indices.size(), 1)));
    return cusparseCreate(&handle);
  }

  // `function` is the product or the query of its workspace, which take the same arguments.
  template <class Function, class Last>
  int with_operands(Function function, int len, const float* in, float* out, Last last) {
    cusparseSpMatDescr_t matrix;
    cusparseConstDnVecDescr_t x;
    cusparseDnVecDescr_t y;
    TRY(cusparseCreateCsr(&matrix, len, len, 2 * len - 1, offsets, columns, ones,
                          CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                          CUDA_R_32F));
    TRY(cusparseCreateConstDnVec(&x, len, in, CUDA_R_32F));
    TRY(cusparseCreateDnVec(&y, len, out, CUDA_R_32F));
    float one = 1, zero = 0;
    int status = function(handle, CUSPARSE_OPERATION_NON_TRANSPOSE, &one, matrix, x, &zero, y,
                          CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, last);
    cusparseDestroySpMat(matrix);
    cusparseDestroyDnVec(x);
    cusparseDestroyDnVec(y);
    return status;
  }

  int workspace(int len, size_t* bytes) override {
    return with_operands(cusparseSpMV_bufferSize, len, ones, ones, bytes);
  }

  int run(const Call& call) override {
    TRY(cusparseSetStream(handle, call.stream));
    return with_operands(cusparseSpMV, call.len, call.in, call.out, call.workspace);
  }
};

// Transforms pairs of floats as complex numbers. Asking for a size's workspace makes its plan.
struct Fourier : Launcher {
  std::map<int, cufftHandle> plans;

  ~Fourier() {
    for (auto [len, plan] : plans) cufftDestroy(plan);
  }

  int workspace(int len, size_t* bytes) override {
    if (plans.count(len)) return cufftGetSize(plans[len], bytes);
    TRY(cufftCreate(&plans[len]));
    TRY(cufftSetAutoAllocation(plans[len], false));
    return cufftMakePlan1d(plans[len], len / 2, CUFFT_C2C, 1, bytes);
  }

  int run(const Call& call) override {
    cufftHandle plan = plans.at(call.len);
    TRY(cufftSetStream(plan, call.stream));
    if (call.workspace_bytes > 0) TRY(cufftSetWorkArea(plan, call.workspace));
    return cufftExecC2C(plan, (cufftComplex*)call.in, (cufftComplex*)call.out, CUFFT_FORWARD);
  }
};

struct Sort : Launcher {
  int workspace(int len, size_t* bytes) override {
    return cub::DeviceRadixSort::SortKeys(nullptr, *bytes, (float*)nullptr, (float*)nullptr, len);
  }

  int run(const Call& call) override {
    size_t bytes = call.workspace_bytes;
    return cub::DeviceRadixSort::SortKeys(call.workspace, bytes, call.in, call.out, call.len, 0, 32,
                                          call.stream);
  }
};

// Lets the next kernel start at once and writes late, so that a lost wait changes the result.
__global__ void add_one_late(float* out, const float* in, int len) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
  cudaGridDependencySynchronize();
#endif
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  float value = at < len ? in[at] : 0;
  for (long long start = clock64(); clock64() - start < 20000;) {
  }
  if (at < len) out[at] = value + 1;
}

// Two kernels that ask for a programmatic launch, where the GPU has it.
struct Eager : Launcher {
  int major;

  int start() override { return cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0); }

  int run(const Call& call) override {
    cudaLaunchAttribute overlap{cudaLaunchAttributeProgrammaticStreamSerialization};
    overlap.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{dim3((call.len + 255) / 256), dim3(256), 0, call.stream, &overlap,
                              major >= 9};
    TRY(cudaLaunchKernelEx(&config, add_one_late, call.out, call.in, call.len));
    return cudaLaunchKernelEx(&config, add_one_late, call.out, (const float*)call.out, call.len);
  }
};

// Ignores its input.
struct Random : Launcher {
  curandRngType_t kind;
  bool is_seeded;
  curandGenerator_t generator = nullptr;

  Random(int kind, bool is_seeded) : kind(curandRngType_t(kind)), is_seeded(is_seeded) {}
  ~Random() { curandDestroyGenerator(generator); }

  int start() override {
    TRY(curandCreateGenerator(&generator, kind));
    if (is_seeded) TRY(curandGenerateSeeds(generator));
    return cudaStreamSynchronize(nullptr);
  }

  int run(const Call& call) override {
    TRY(curandSetStream(generator, call.stream));
    return curandGenerateUniform(generator, call.out, call.len);
  }
};

// A generator is named with its `curandRngType_t`, as in "cuRAND 101 seeded".
extern "C" int make(const char* text, Launcher** made) {
  std::string name = text;
  bool is_seeded = name.find("seeded") != name.npos;
  if (name == "cuBLASLt") *made = new Linear;
  else if (name == "cuSPARSE") *made = new Sparse;
  else if (name == "cuFFT") *made = new Fourier;
  else if (name == "CUB") *made = new Sort;
  else if (name == "eager") *made = new Eager;
  else if (name.find("cuRAND ") == 0) *made = new Random(std::stoi(name.substr(7)), is_seeded);
  else return -1;
  return (*made)->start();
}

extern "C" int workspace(Launcher* launcher, int len, size_t* bytes) {
  return launcher->workspace(len, bytes);
}

extern "C" int run(Launcher* launcher, const Call* call) { return launcher->run(*call); }

extern "C" void destroy(Launcher* launcher) { delete launcher; }
