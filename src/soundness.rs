//! Programs that would let a transfer touch memory that it may not, and so must not compile.
//!
//! A stable compiler ignores the error codes; `.ci/steps/50-rust` has them checked.

/// ```compile_fail,E0597
/// fn misuse(world: &rankwire::Communicator) -> rankwire::Result<()> {
///     world.scope(|s| {
///         let mut buffer = [0_u8; 4];
///         s.irecv(0, 0, &mut buffer)?;
///         Ok(())
///     })
/// }
/// ```
struct ABufferThatEndsBeforeItsScope;

/// ```compile_fail,E0597
/// fn misuse(world: &rankwire::Communicator, data: Vec<u8>) -> rankwire::Result<()> {
///     world.scope(move |s| {
///         s.isend(0, 0, &data)?;
///         Ok(())
///     })
/// }
/// ```
struct ABufferThatTheClosureOwns;

/// ```compile_fail,E0503
/// fn misuse(world: &rankwire::Communicator, mut buffer: [u8; 4]) -> rankwire::Result<u8> {
///     world.scope(|s| {
///         std::mem::forget(s.irecv(0, 0, &mut buffer)?);
///         Ok(buffer[0] + buffer.len() as u8)
///     })
/// }
/// ```
struct ReadingAfterALeakedReceive;

/// ```compile_fail,E0502
/// fn misuse(world: &rankwire::Communicator, mut data: Vec<u8>) -> rankwire::Result<()> {
///     world.scope(|s| {
///         drop(s.isend(0, 0, &data)?);
///         data.clear();
///         Ok(())
///     })
/// }
/// ```
struct ChangingWhatIsBeingSent;

/// ```compile_fail,E0499
/// fn misuse(world: &rankwire::Communicator, mut buffer: [u8; 4]) -> rankwire::Result<()> {
///     world.scope(|s| {
///         s.irecv(0, 0, &mut buffer)?;
///         s.irecv(0, 1, &mut buffer)?;
///         Ok(())
///     })
/// }
/// ```
struct TwoReceivesIntoOneBuffer;

/// ```compile_fail,E0521
/// fn misuse(world: &rankwire::Communicator) -> rankwire::Result<()> {
///     let mut escaped = None;
///     world.scope(|s| {
///         escaped = Some(s.isend(0, 0, &1_u8)?);
///         Ok(())
///     })?;
///     escaped.unwrap().wait().map(drop)
/// }
/// ```
struct ARequestThatLeavesItsScope;

/// ```compile_fail,E0597
/// fn misuse(world: &rankwire::Communicator) -> rankwire::Result<()> {
///     world.scope(|outer| {
///         let mut buffer = [0_u8; 4];
///         world.scope(|_| outer.irecv(0, 0, &mut buffer).map(drop))
///     })
/// }
/// ```
struct AnInnerBufferInAnOuterScope;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator) -> rankwire::Result<()> {
///     world.scope(|s| std::thread::scope(|threads| threads.spawn(|| s.isend(0, 0, &1_u8).map(drop)).join().unwrap()))
/// }
/// ```
struct AScopeOnAnotherThread;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator) {
///     let _ = world.irecv(0, 0, [0_u8; 4]);
/// }
/// ```
struct AnOwnedBufferThatMovesWithItsRequest;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator, buffer: &mut [u8]) {
///     let _ = world.irecv(0, 0, buffer);
/// }
/// ```
struct ABorrowOutsideAScope;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator, data: &[u8]) {
///     std::mem::forget(world.iall_gather(data, vec![0_u8; 4]));
/// }
/// ```
struct ABorrowInALeakedCollective;

/// ```compile_fail,E0373
/// fn misuse(world: &rankwire::Communicator, modulus: u8) {
///     std::mem::forget(world.iall_reduce(vec![0_u8], |a, b| (a + b) % modulus));
/// }
/// ```
struct AReductionThatBorrows;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator, shared: std::sync::Arc<[u8]>) {
///     let _ = world.irecv(0, 0, shared);
/// }
/// ```
struct ReceivingIntoASharedBuffer;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator, mut view: rankwire::View<'_, u8, 2>) {
///     let _ = world.recv(0, 0, &mut view);
/// }
/// ```
struct ReceivingIntoASharedView;

/// ```compile_fail,E0505
/// fn misuse(world: &rankwire::Communicator, mut cells: Vec<u8>) -> rankwire::Result<()> {
///     let mut view = rankwire::ViewMut::new(&mut cells, [2, 2])?;
///     drop(cells);
///     world.recv(0, 0, &mut view).map(drop)
/// }
/// ```
struct AViewThatOutlivesItsArray;

/// ```compile_fail,E0277
/// fn misuse(world: &rankwire::Communicator, flags: &mut [bool]) {
///     let _ = world.recv(0, 0, flags);
/// }
/// ```
struct ElementsWithInvalidBitPatterns;

/// ```compile_fail,E0277
/// struct Mine(Vec<u8>);
/// impl rankwire::SendBuffer for Mine {
///     type Element = u8;
/// }
/// ```
struct ABufferOfAnotherCrate;

/// ```compile_fail,E0080
/// #[derive(Clone, Copy, rankwire::Pod)]
/// #[repr(C)]
/// struct Padded(u8, u32);
/// ```
struct ElementsWithPadding;

/// ```compile_fail,E0277
/// #[derive(Clone, Copy, rankwire::Pod)]
/// #[repr(C)]
/// struct Flagged(u8, bool);
/// ```
struct AFieldWithInvalidBitPatterns;

/// ```compile_fail
/// #[derive(Clone, Copy, rankwire::Pod)]
/// #[repr(C)]
/// struct Pair<A, B>(A, B);
/// ```
struct GenericElementsThatMayHavePadding;

/// ```compile_fail
/// #[derive(Clone, Copy, rankwire::Pod)]
/// #[repr(C)]
/// enum Choice { One, Other }
/// ```
struct AnEnumAsAnElement;
