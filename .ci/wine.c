// What Go needs of Windows 10 and Wine 8 lacks. It is built as bcryptprimitives.dll, which every Go program loads first.

#include <windows.h>
#include <ntsecapi.h>
#include <stdio.h>
#include <winternl.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) { return RtlGenRandom(data, size); }

static const NTSTATUS cannotDelete = 0xC0000121;

enum { renameClass = 10, dispositionClass = 13, dispositionExClass = 64 };

// setInformation adds the deletion that os.RemoveAll asks for, in which a name goes at once, even if its file is
// open. As NTFS does, it refuses a file that is mapped, and moves another to a folder of its own until it is closed.
static NTSTATUS NTAPI setInformation(HANDLE file, IO_STATUS_BLOCK *io, void *info, ULONG size, FILE_INFORMATION_CLASS class) {
	static LONG deleted;
	if ((int)class != dispositionExClass) {
		return NtSetInformationFile(file, io, info, size, class);
	}
	BOOLEAN yes = TRUE;
	NTSTATUS status = NtSetInformationFile(file, io, &yes, sizeof yes, (int)dispositionClass);
	if (status == cannotDelete) {
		return STATUS_INVALID_PARAMETER; // so Go tries the older way, which deletes a read-only file too
	} else if (status != 0) {
		return status;
	}
	struct {
		BOOLEAN replace;
		HANDLE folder;
		ULONG bytes;
		WCHAR name[64];
	} to = {0};
	to.bytes = 2 * _snwprintf(to.name, 64, L"\\??\\C:\\deleted\\%lu-%ld", GetCurrentProcessId(), InterlockedIncrement(&deleted));
	NtSetInformationFile(file, io, &to, sizeof to, (int)renameClass); // from another drive, the name lasts a little longer
	return 0;
}

// DllMain puts setInformation in ntdll's table of exports, where Go will look it up.
BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
	if (reason != DLL_PROCESS_ATTACH) {
		return TRUE;
	}
	char *ntdll = (char *)GetModuleHandleA("ntdll.dll");
	IMAGE_NT_HEADERS *headers = (void *)(ntdll + ((IMAGE_DOS_HEADER *)ntdll)->e_lfanew);
	IMAGE_EXPORT_DIRECTORY *exports = (void *)(ntdll + headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_EXPORT].VirtualAddress);
	DWORD *offsets = (void *)(ntdll + exports->AddressOfFunctions), protection;
	char *original = (char *)GetProcAddress((HMODULE)ntdll, "NtSetInformationFile");
	for (DWORD i = 0; i < exports->NumberOfFunctions; i++) {
		if (ntdll + offsets[i] == original && VirtualProtect(&offsets[i], sizeof *offsets, PAGE_READWRITE, &protection)) {
			offsets[i] = (char *)setInformation - ntdll;
		}
	}
	// An offset has 32 bits, so this fails unless the library was loaded a little above ntdll.
	return (void *)GetProcAddress((HMODULE)ntdll, "NtSetInformationFile") == (void *)setInformation;
}
