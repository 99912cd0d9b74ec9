// Runs one algorithm on one problem, in guarded memory.
#pragma once

#include <functional>

#include "harness/protocol.h"
#include "harness/worker/guarded_buffer.h"

namespace gemmcheck {

class Executor {
 public:
  explicit Executor(const gc_device& device) : device_(device), mappings_(device_) {}

  // Takes the inputs from `packed`, and leaves the outputs there.
  RunReply run(const gc_algorithm& algorithm, const gc_plan& plan, const Request& request,
               const gc_problem& packed);

  RunReply time_copy();

  // Those of the running case.
  [[nodiscard]] const std::vector<GuardedBuffer>& buffers() const { return buffers_; }

 private:
  // The problem and the call as the backend sees them.
  void place(const gc_plan& plan, const Request& request, const gc_problem& packed);
  void reserve_staging();
  void start_copies();
  const char* launch(const gc_algorithm& algorithm, const gc_plan& plan, Launch how);
  [[nodiscard]] std::array<double, 3> time(const std::function<void()>& work) const;

  template <class Visit>
  void for_each_image(const Visit& visit);

  gc_device device_;
  Mappings mappings_;
  std::vector<GuardedBuffer> buffers_;
  std::vector<gc_copy> copies_;  // Listed, and not yet started.
  std::vector<Tensor> contents_;
  std::vector<Tensor> results_;
  gc_problem problem_{};
  gc_call call_{};

  // The images before the call, and then those after it.
  std::byte* staging_ = nullptr;
  Index staging_half_ = 0;
};

}  // namespace gemmcheck
