// RUN: qopt %s -recover-slice-updates | filecheck %s

!rows = tensor<4x2xf32>
!row = tensor<1x2xf32>
!cut = tensor<?x2xf32>
!one = tensor<1xi32>
!two = tensor<2xi32>

// The second join takes its ends from different buffers.
// CHECK: %[[START:.*]] = "tfl.concatenation"(%arg3, %{{.*}}) {{.*}} -> tensor<2xi32>
// CHECK: "tfl.slice"(%arg1,
// CHECK: %[[AT:.*]] = "tfl.concatenation"(%arg3,
// CHECK-NEXT: %[[NEW:.*]] = "tfl.dynamic_update_slice"(%arg0, %arg2, %[[AT]])
// CHECK-NEXT: %[[MIXED:.*]] = "tfl.concatenation"
// CHECK-NEXT: return %[[NEW]], %[[MIXED]]
func.func @main(%buffer: !rows, %other: !rows, %x: !row, %i: !one, %j: !one) -> (!rows, !rows) {
  %zero = arith.constant dense<0> : !one
  %all = arith.constant dense<-1> : !one
  %origin = arith.constant dense<0> : !two
  %rest = arith.constant dense<-1> : !two
  %size = "tfl.concatenation"(%i, %all) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (!one, !one) -> !two
  %from = "tfl.concatenation"(%j, %zero) <{axis = 0 : i32, fused_activation_function = "NONE"}> : (!one, !one) -> !two
  %head = "tfl.slice"(%buffer, %origin, %size) : (!rows, !two, !two) -> !cut
  %tail = "tfl.slice"(%buffer, %from, %rest) : (!rows, !two, !two) -> !cut
  %alien = "tfl.slice"(%other, %from, %rest) : (!rows, !two, !two) -> !cut
  %new = "tfl.concatenation"(%head, %x, %tail) <{axis = 0 : i32, fused_activation_function = "NONE"}>
    : (!cut, !row, !cut) -> !rows
  %mixed = "tfl.concatenation"(%head, %x, %alien) <{axis = 0 : i32, fused_activation_function = "NONE"}>
    : (!cut, !row, !cut) -> !rows
  return %new, %mixed : !rows, !rows
}
