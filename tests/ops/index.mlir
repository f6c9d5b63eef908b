// == index.add
%r = index.add %n, %j
// == index.sub
%r = index.sub %n, %j
// == index.mul
%r = index.mul %n, %j
// == index.divs
%r = index.divs %n, %j
// == index.ceildivs
%r = index.ceildivs %n, %j
// == index.floordivs
%r = index.floordivs %n, %j
// == index.rems
%r = index.rems %n, %j
// == index.mins
%r = index.mins %n, %j
// == index.maxs
%r = index.maxs %n, %j
// == index.shl
%r = index.shl %n, %j
// == index.shrs
%r = index.shrs %n, %j
// == index.and
%r = index.and %n, %j
// == index.or
%r = index.or %n, %j
// == index.xor
%r = index.xor %n, %j
// == index.divu
%r = index.divu %k, %j
// == index.ceildivu
%r = index.ceildivu %k, %j
// == index.remu
%r = index.remu %k, %j
// == index.minu
%r = index.minu %k, %j
// == index.maxu
%r = index.maxu %k, %j
// == index.shru
%r = index.shru %k, %i
// == index.casts
%r = index.casts %a : i32 to index
// == index.castu
%r = index.castu %n : index to i8
// == index.cmp
%r = index.cmp ult(%n, %j)
// == index.constant
%r = index.constant -9
// == index.bool.constant
%r = index.bool.constant true
// == index.sizeof
%bits = index.sizeof
%ones = index.constant -1
%less = index.sub %bits, %c2
%r = index.shru %ones, %less
